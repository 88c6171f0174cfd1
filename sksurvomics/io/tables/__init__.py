"""From bytes to frames: tables as people save them, of text or of numbers."""
