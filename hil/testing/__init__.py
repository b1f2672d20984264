"""Test tools for users: fixtures, and the conformance tests for front ends."""
