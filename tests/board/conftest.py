import pytest

from korg.board import Board


@pytest.fixture
def board(folder):
    with Board(folder) as board:
        yield board
