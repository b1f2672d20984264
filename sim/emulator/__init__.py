"""Emulated boards: IIOD servers whose chips are modelled from the register side."""
