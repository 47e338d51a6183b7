"""Tables in text files: from bytes to rows, from rows to samples, and back."""
