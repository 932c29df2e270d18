"""Every setting: where it is read from, its type and its default.

`config` reads the file and the environment into a frozen struct for each table. That is slow to
import, so short commands use only `effective` (what the hub last started with), `mail` and
`variables`, which need nothing outside the standard library.
"""

__all__: list[str] = []
