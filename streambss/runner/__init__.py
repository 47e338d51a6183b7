"""Any input, through an inverter, to any output."""

from streambss.endpoints.base import EndpointError
from streambss.runner.flow import Interrupted
from streambss.runner.plan import Plan
from streambss.runner.runner import Runner
from streambss.runner.stats import Stats

__all__ = ["EndpointError", "Interrupted", "Plan", "Runner", "Stats"]
