"""Vec env wrappers: normalisation, frame stacking, image transposition, monitoring and video recording."""
