from textnets.io.progress import Estimate


def test_the_estimate_leaves_out_the_set_up_and_counts_the_pauses():
    estimate = Estimate(total=100, may_end_early=True)
    assert estimate.left(1, now=500) == estimate.left(5, now=501) == ""
    assert estimate.left(21, now=540) == "  up to 0:02:38 left"
