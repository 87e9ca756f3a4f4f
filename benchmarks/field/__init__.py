"""The suite `field`: programs after public benchmarks, written as a user would, with no shape declared."""
