"""Other programs' formats: ROOT files and correctionlib."""
