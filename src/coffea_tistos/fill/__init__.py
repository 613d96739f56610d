"""From events to `Counts`: reading, evaluating, filling and merging. Workers need only this."""
