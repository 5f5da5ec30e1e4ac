"""The embedded Postgres and NATS: private servers for `roundel dev` and for tests.

Tested on Linux. Written with macOS in mind, but untested there.
"""

from roundel_stack.debian import unpack_debian_package
from roundel_stack.errors import StackError
from roundel_stack.nats import Nats
from roundel_stack.nats_program import find_nats
from roundel_stack.postgres import Postgres
from roundel_stack.postgres_programs import find_postgres
from roundel_stack.stack import Stack

__all__ = ["Nats", "Postgres", "Stack", "StackError", "find_nats", "find_postgres", "unpack_debian_package"]
