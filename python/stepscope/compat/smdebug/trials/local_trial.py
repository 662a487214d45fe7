"""smdebug's name for a trial on a disk."""

from .trial import Trial


class LocalTrial(Trial):
    pass
