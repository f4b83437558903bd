scheme: leave_one_out
