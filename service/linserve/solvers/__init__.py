"""The maths: arrays in, arrays out.

Modules here write `import scipy`, which loads each part on first use. Loading them all takes longer than most fits.
"""
