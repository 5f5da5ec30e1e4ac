from roundel_cli.main import main

main()
