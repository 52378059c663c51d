"""Builds the row index of a table, deciding its quoting from the whole of each file."""

from dataclasses import dataclass, field
from typing import IO

from pipelines.core.errors import DataError, counted
from pipelines.sources.tables.dialect import Dialect, spelled
from pipelines.sources.tables.head import Head, TableOptions, read_head
from pipelines.sources.tables.scanner import Malformed, Scanner, Undecodable
from pipelines.sources.text_scanning import ScannedFile
from pipelines.storage.text import undecodable

_HEAD_BYTES = 64 * 1024
_HEAD_LINES = 12
_READINGS = {"auto": (True, False), "csv": (True,), "none": (False,)}
"""For each `quoting`: whether quotes count, in the order in which that is tried."""


@dataclass
class FileFacts:
    columns: list[str] = field(default_factory=list)
    """Empty for a file with nothing in it."""
    dialect: Dialect = Dialect("\t", "\n", False, 0)  # noqa: RUF009
    rows: int = 0
    blank_rows: int = 0
    quoting: str = ""
    """How quotes are read, or empty where no cell starts with one."""
    landmarks: list[tuple[int, int]] = field(default_factory=list)
    """Offsets with their line numbers, so that an error can name its line quickly."""
    notes: list[str] = field(default_factory=list)


class FileIndexer:
    """Appends the spans of one file's rows to `out`."""

    def __init__(self, options: TableOptions, file: ScannedFile, out: IO[bytes]) -> None:
        self._options, self._file, self._out, self._out_start = options, file, out, out.tell()

    def run(self) -> FileFacts:
        head = self._head()
        try:
            return self._decide(head) if head else FileFacts()
        except Undecodable as error:
            raise undecodable(f"{self._file.path}, line {error.line}") from None

    def _head(self) -> Head | None:
        length, lines = _HEAD_BYTES, _HEAD_LINES + (self._options.first_line or 0)
        while True:
            top = self._file.read(0, length)
            whole, at_limit = len(top) == self._file.size, length > self._options.max_row_bytes
            if whole or at_limit or max(top.count(b"\n"), top.count(b"\r")) > lines:
                head = read_head(top, whole, self._options, self._file.path)
                if head or whole:
                    return head
            if at_limit:
                raise no_row(self._file.path, length)
            length = min(4 * length, self._options.max_row_bytes + _HEAD_BYTES)

    def _decide(self, head: Head) -> FileFacts:
        """Takes the first reading that fits. Any that fits strictly beats a lenient one."""
        quoting, faults = self._options.quotes, []
        leniencies = [False, True] if self._options.lenient else [False]
        for lenient in leniencies:
            for quoted in _READINGS[quoting]:
                try:
                    facts, continued_line = self._scan(head, quoted, lenient)
                except Malformed as fault:
                    faults.append(fault)
                    continue
                except Undecodable:
                    if self._options.lenient:
                        break
                    raise
                if quoting == "auto" and continued_line and "\t" in head.dialect.delimiter:
                    self._refuse_if_ambiguous(head, facts.rows, continued_line)
                if quoting == "auto" and not quoted:
                    facts.notes = facts.notes + self._doubts_of_plain_quotes(head, faults[-1])
                facts.quoting = facts.quoting if quoted else "none"
                return facts
        # The reading that got furthest is most likely the one that was meant.
        raise refusal(
            max(faults, key=lambda fault: fault.line), self._file.path, head, self._options
        )

    def _scanner(self, head: Head, lenient: bool = False) -> Scanner:
        return Scanner(
            self._file.read,
            self._file.size,
            len(head.columns),
            self._options.max_row_bytes,
            lenient,
            head.header,
        )

    def _scan(self, head: Head, quoted: bool, lenient: bool) -> tuple[FileFacts, int]:
        self._out.truncate(self._out.seek(self._out_start))
        facts, continued_line = FileFacts(head.columns), 0
        dialect = head.dialect._replace(quoted=quoted)
        quoted_cells, needs_quotes, repeated = 0, head.header.startswith(b'"'), 0
        for chunk in self._scanner(head, lenient).chunks(dialect, head.start, head.line):
            self._out.write(chunk.spans.tobytes())
            facts.rows += len(chunk.spans)
            facts.blank_rows += chunk.blank_rows
            quoted_cells += chunk.quoted_cells
            needs_quotes = needs_quotes or chunk.needs_quotes
            repeated = repeated or chunk.repeated_header
            facts.landmarks.append((chunk.start, chunk.line))
            continued_line = continued_line or chunk.continued_line
            self._file.count_up_to(chunk.stop)
        facts.quoting = "csv" if quoted_cells else ""
        facts.dialect = dialect._replace(quoted=bool(quoted_cells))
        facts.notes, path = list(head.notes_given(facts.rows)), self._file.path
        if repeated:
            facts.notes.append(
                f"{path}, line {repeated} repeats the header, and is read as a row. If files were "
                "joined, give them one by one in source.path, or delete the later headers."
            )
        is_guess = self._options.quotes == "auto" and "\t" in dialect.delimiter and not needs_quotes
        if is_guess and 0 < quoted_cells < facts.rows:
            facts.notes.append(
                f"{path}: the quotes around {counted(quoted_cells, 'cell')} are removed, though "
                "they may be part of the text. Set source.quoting to csv, or to none to keep them."
            )
        return facts, continued_line

    def _doubts_of_plain_quotes(self, head: Head, fault: Malformed) -> list[str]:
        """Stray quotes are usual between tabs, but doubled ones point to CSV quoting."""
        if "\t" in head.dialect.delimiter and b'""' not in self._file.read(0, _HEAD_BYTES):
            return []
        return [
            f"{self._file.path} keeps all its quotes as text, because under CSV quoting, at line "
            f"{fault.line}, {fault.cause}. Fix that line, or set source.quoting=none to say so."
        ]

    def _refuse_if_ambiguous(self, head: Head, rows: int, line: int) -> None:
        chunks = self._scanner(head).chunks(head.dialect, head.start, head.line)
        try:
            literal_rows = sum(len(chunk.spans) for chunk in chunks)
        except (Malformed, Undecodable):
            return
        if literal_rows != rows:
            raise ambiguous(f"{self._file.path}, line {line}", rows, literal_rows)


def no_row(path: str, length: int) -> DataError:
    return DataError(
        f"{path} has no whole row in its first {length:,} bytes.\n"
        "Check that it is a table, or raise source.max_row_bytes."
    )


def ambiguous(place: str, rows: int, literal_rows: int) -> DataError:
    return DataError(
        f"{place}: a quote opens here and closes on a later line, so the file holds either "
        f"{rows:,} or {literal_rows:,} rows.\n"
        "Pass source.quoting=csv if cells span lines, or source.quoting=none if quotes are plain "
        "text."
    )


def refusal(fault: Malformed, path: str, head: Head, options: TableOptions) -> DataError:
    return DataError(
        f"{path}, line {fault.line}: {fault.cause}.\n"
        f"Fix the line, or check source.delimiter (now {spelled(head.dialect.delimiter)}), "
        f"source.quoting (now {options.quotes}) and source.names."
    )
