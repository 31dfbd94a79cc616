"""Sizes past which input is refused. A 131,072-token turn is about 0.5 MB."""

MAX_TEXT = 16 * 2**20
"""Characters in one completion, and in one turn's reasoning."""

MAX_LINE = 128 * 2**20
"""Bytes in one line of an input file."""

MAX_AGENTS = 10_000
"""Seats in one run."""

MAX_ROUNDS = 1_000
"""Rounds in one run."""

MAX_DEPTH = 100
"""Levels of lists and objects in a JSON or TOML file."""

MAX_UNZIPPED = 32 * 2**20, 300
"""What an Inspect log may unpack to: these bytes, plus this many times its size. Real ones reach 25 times."""

MAX_DECODED = 256 * 2**20, 1_000
"""The same for a Parquet file, which stores a repeated text once."""
