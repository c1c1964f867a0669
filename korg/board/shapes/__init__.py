"""What a board hands out: plain values, ready for JSON, whose text is already printable."""
