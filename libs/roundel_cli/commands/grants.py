"""Lists and revokes grants."""

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import local_time, out, print_json, print_table


def list_grants(as_json: bool) -> None:
    grants = list(connect().grants.list())
    if as_json:
        print_json(grants)
        return
    rows = (
        (g.id, g.tool, g.run if g.scope == "run" else g.scope, g.granted_by, local_time(g.expires_at)) for g in grants
    )
    print_table(("GRANT", "TOOL", "FOR", "BY", "UNTIL"), rows, "No grants.")


def revoke_grant(id: str, as_json: bool) -> None:
    grant = connect().grants.revoke(id)
    print_json(grant) if as_json else out.print(f"{grant.id} is revoked.")
