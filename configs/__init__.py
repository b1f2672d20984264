"""The presets that ship with beamloop."""
