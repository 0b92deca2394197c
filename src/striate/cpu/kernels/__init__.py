"""The emitters. Each is a frozen record of a problem and its schedule, and decides nothing."""
