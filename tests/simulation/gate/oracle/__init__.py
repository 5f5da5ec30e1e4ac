"""An oracle for the write gate, written from its specification. It imports nothing from the core.

It sees the definitions, the stored events, the votes that people cast and what the tools really executed. It counts
executions by tool and validated arguments. Where the specification allows either outcome, so does it.
"""

from tests.simulation.gate.oracle.judging import GUARD, NEWS, NO_STANDS, REPEAT, SEEN, SPELT_OUT, Oracle

__all__ = ["GUARD", "NEWS", "NO_STANDS", "REPEAT", "SEEN", "SPELT_OUT", "Oracle"]
