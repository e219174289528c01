"""What a card says about a fit: its coefficients, options, notes and advice."""
