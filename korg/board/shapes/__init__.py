"""What a board hands out: plain values, ready for `asdict`, whose text is already printable."""
