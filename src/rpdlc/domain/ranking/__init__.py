"""Pre-ranking and ranking: the scorers, the recommender and the calibration of scores."""
