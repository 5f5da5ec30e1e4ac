"""A small repository with four planted faults, and its clean twin."""

CLEAN = {
    "src/shop/__init__.py": '"""A shop."""\n',
    "src/shop/orders.py": '"""Orders."""\n\nfrom shop import stock\n\n__all__ = ["stock"]\n',
    "src/shop/stock.py": '"""Stock."""\n\nfrom . import prices\n\n__all__ = ["prices"]\n',
    "src/shop/prices.py": '''"""Prices."""

import subprocess


def discount(cents: int) -> int:
    """Less for more."""
    if cents > 100:
        cents -= 10
    return cents


async def announce(text: str) -> str:
    """Say it."""
    return text


def shout(text: str) -> int:
    """Print it."""
    return subprocess.call(["/bin/echo", text])
''',
    "tests/test_prices.py": """import asyncio

from shop import orders
from shop.prices import announce, discount, shout


def test_discount():
    assert discount(200) == 190
    assert discount(50) == 50


def test_the_rest():
    assert (asyncio.run(announce("hi")), shout("hi")) == ("hi", 0)
    assert orders.stock
""",
}

FAULTY = CLEAN | {
    "src/shop/prices.py": CLEAN["src/shop/prices.py"]
    .replace('    """Say it."""\n', "")
    .replace('["/bin/echo", text]', 'f"echo {text}", shell=True')
    .replace("import subprocess\n", "import subprocess\n\nimport shop.orders  # noqa: F401\n"),
    "tests/test_prices.py": CLEAN["tests/test_prices.py"].replace("    assert discount(50) == 50\n", ""),
}

TINY = {"tiny.py": '"""Tiny."""\n\nX = 1\n', "test_tiny.py": "import tiny\n\n\ndef test_x():\n    assert tiny.X\n"}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def places(report, rule):
    return [each.place for each in report.findings if each.rule == rule]
