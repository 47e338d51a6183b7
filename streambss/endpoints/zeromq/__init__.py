"""ZeroMQ sockets, as GNU Radio uses them."""
