"""CSV, TSV and logs whose columns are set apart by spaces."""

from streambss.endpoints.files.format import Format
from streambss.endpoints.files.tables.reader import Reader
from streambss.endpoints.files.tables.text import Text
from streambss.endpoints.files.tables.writer import create

FORMAT = Format(
    name="a table",
    read=Reader,
    writers=dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), create),
    recognises=lambda span: Text(span.path, span.name).is_text,
    continues=lambda setup, stream: bool(stream.metadata.table and not (setup.format or setup.out_format)),
    needs=("columns",),
    also_takes=("rate", "separator"),
)
