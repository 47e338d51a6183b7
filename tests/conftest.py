import os

import pytest


def pytest_sessionfinish(session):
    """Where every tool is installed, a skip is a failure. The process that reports loads no deeper conftest."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("STREAMBSS_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
