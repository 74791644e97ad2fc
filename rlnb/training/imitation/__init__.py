"""`rlnb.imitate`: a head start from a teacher."""
