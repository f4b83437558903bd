"""The names of the columns that foldstack adds to a block's input, or reads in its output."""

# In a dated child table, this is how long before the cut-off a row is, in days for dates.
AGE = "time_before_cutoff"
# In a `details` block's output, this is the number of the main row that a row belongs to.
OWNER = "_owner"
# While children are linked to main rows, this is the main row's cut-off. No block gets it.
CUTOFF = "_cutoff"
