"""A model in words: its equation, its sentences and R's summary."""
