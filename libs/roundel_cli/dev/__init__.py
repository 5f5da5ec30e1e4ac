"""What `roundel dev` runs beside the services: the watcher of the project, and the pytest fixture's clock."""
