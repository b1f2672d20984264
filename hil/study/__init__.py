"""Launching and scoring runs, comparisons, offline training and the Gymnasium environment."""
