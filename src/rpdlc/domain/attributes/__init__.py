"""Node attributes: their numeric encoding, embeddings, nearest neighbors and storage."""
