"""The checks that a new version passes before it goes live."""
