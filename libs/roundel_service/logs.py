"""JSON logs on standard error, for Roundel and for the libraries under it."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from roundel_service import tracing
from roundel_values.scrubber import Scrubber


def configure(service: str, level: str, scrubber: Scrubber) -> None:
    def add_context(logger: WrappedLogger, method: str, line: EventDict) -> EventDict:
        return {"service": service, **tracing.log_fields(), **line}

    def scrub(logger: WrappedLogger, method: str, line: EventDict) -> EventDict:
        return {name: scrubber.value(value) for name, value in line.items()}

    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        add_context,
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("roundel"),
    )
    strip = structlog.stdlib.ProcessorFormatter.remove_processors_meta
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared, processors=[strip, scrub, structlog.processors.JSONRenderer()]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("roundel").setLevel(level.upper())
