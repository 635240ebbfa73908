"""Sessions from the transcripts that agents keep."""
