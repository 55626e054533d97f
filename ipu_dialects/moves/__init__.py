"""The algebra of moves: from a view between two layouts to strided boxes."""

from ipu_dialects.moves.move import Loop, Move, Piece, Take

__all__ = ["Loop", "Move", "Piece", "Take"]
