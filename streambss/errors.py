"""What streambss raises. Each message is one line that names the cause."""


class StreambssError(Exception):
    """The base of every error that bad input, a bad setting or a failed endpoint causes."""


class SettingError(StreambssError, ValueError):
    """A setting is impossible, or past its limit."""


class SignalError(StreambssError, ValueError):
    """The samples have the wrong shape or type."""


class StateError(StreambssError, ValueError):
    """A saved state is damaged, or does not fit the stream."""
