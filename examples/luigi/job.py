"""One Luigi task. Its worker reports to the scheduler as it runs it."""

from pathlib import Path

import luigi


class Build(luigi.Task):  # type: ignore[misc]
    branch = luigi.Parameter(default="main")

    def complete(self) -> bool:
        return Path("work/built").exists()

    def run(self) -> None:
        self.set_status_message("compiling the sources")
        self.set_progress_percentage(50)
        Path("work/built").touch()
