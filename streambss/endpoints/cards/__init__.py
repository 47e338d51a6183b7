"""Sound cards, through PortAudio."""
