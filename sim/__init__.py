"""The world and the chips: scene, element weights and pilot in, int16 samples out."""
