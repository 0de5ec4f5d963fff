"""Splits, folds, negative sampling and data augmentation."""
