import io


class Interrupted(io.StringIO):
    """A stream to which another thread writes a warning after every write."""

    def write(self, text):
        return super().write(text and f"{text}steplens: a warning\n")
