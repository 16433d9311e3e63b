"""Every limit on which a check, and so a verdict, depends; each with its reason."""

# Significance

# A fit runs several tests, and a false alarm from any one of them withholds a right answer.
LEVEL = 0.005
# When the states look noisily measured, a mild disagreement with instruments is enough.
LEVEL_UNDER_SUSPICION = 0.05
# With enough rows every real log fails an exact test of its form, so those look for what is plain.
PLAIN_LEVEL = 1e-4
# Likewise a smaller share of variance than this is a fault that any fit has.
MATERIAL_SHARE = 0.005
# A p-value below this is reason to look further, or to allow for what was seen.
HINT_LEVEL = 0.01

# Size

# A misfit that may move the policy by more than this share of the action's standard deviation
# contradicts the fit. A smaller one is added to its error.
MATERIAL_DEPARTURE = 0.1
# Its size can be estimated while it predicts less than this share of the innovations' variance.
FAINT_SHARE = 0.01
# A law that gives the actions to within this share of their standard deviation is exact but for
# rounding. No plant is so exact, and no noise can have misled it.
EXACT_LAW = 0.02
# With a larger share of its steps at the limits, too few show how large the action would have been.
MOST_CLIPPED = 0.9
# With a smaller share there, a fit that ignores the limits is judged by the size of its misfit.
FAINT_CLIPPING = 0.01
# A pile between the limits that holds this share of the steps is a dead band.
DEAD_BAND_SHARE = 0.02

# Explanations

# Within this much BIC of the best, an explanation has at least a twentieth of its support.
BIC_WINDOW = 6
# Where this share of the innovations can be predicted, no finer reading of the log will mend it.
BEYOND_MENDING = 0.05
# Instruments one step too near must fail this badly for the noise to have a clear end.
SHARP_END = 1e-6
# A likelihood's order confirms a lag that it passes by no more than this.
ORDER_SLACK = 2
# Past this lag a route's own tests have little power, so the explanations are weighed as well.
SELF_TESTING_LAG = 2
# Process noise below this share of the variance of the state's motion is rounding...
EXACT_DYNAMICS = 1e-4
# ...and a network leaves this much unexplained even where there is none.
EXACT_CURVED_DYNAMICS = 0.005

# A plant that answers within a step is not ruled out while L / (1 − L), for its loop gain L, may be
# above this. Such loops have a gain near −1, and an expert's own noise looks like one of −∞.
TIGHTEST_LOOP = -0.6

# Cut episodes

# More than one gap in this many steps biases a likelihood.
STEPS_PER_GAP = 500
# In a user's own model: gaps, over the root of the steps, that cost a quarter of a standard error.
MOST_GAPS = 0.35
# Openings bias an estimate, in standard errors, as the root of episodes over their length. Below
# the first ratio they are ignored; at the second, "cut" and "fresh" start at even odds.
NEGLIGIBLE_OPENINGS, EVEN_ODDS_OPENINGS = 0.05, 8
# With habits or limits no other route is open, and a ratio up to this is borne.
BEARABLE_OPENINGS = 0.5
# Cloning's bias may show at only some openings. This share of it, at this t, is enough.
OPENING_BIAS_SHARE, OPENING_BIAS_T = 0.15, 3.3

# Instruments

# Staiger and Stock's rule: below this first-stage F, the usual intervals do not hold.
FIRST_STAGE_F = 10
# The t statistic that a learned first stage needs, on the held-out fifth of the log.
HELD_OUT_T = 2.5
# Shares of variance below which a policy's curvature, or a moment violation, is immaterial.
MATERIAL_CURVATURE, MATERIAL_VIOLATION = 0.05, 0.01
MATERIAL_RANK_DISTANCE = 0.05  # of held-out states among a first stage's draws, from uniform

# Precision

# With fewer steps than these, tests miss confounding and intervals are rough.
FEWEST_STEPS, STEPS_PER_COEFFICIENT, FEWEST_NETWORK_STEPS = 100, 10, 2000
# A policy is not pinned down if its error passes this share of the actions' standard deviation.
# A linear policy's posterior is calibrated, so its 95% bound is judged. A network's bound rests on
# two refits, so its mean is judged, at half the limit. A table or a choice errs in a few states and
# not evenly, so a smaller mean already hides a wrong one.
IMPRECISE_BOUND, IMPRECISE_NETWORK, IMPRECISE_TABLE = 0.5, 0.25, 0.15
# A user's module may miss a move by this many times the move's own squared error, or by this
# share of the policy's variance, before it counts as too simple.
SHORTFALL, IMMATERIAL_SHORTFALL = 2, 1e-3

# Laws

# Importance weights correct an approximation while they keep this share of its draws, which puts
# a mean within a tenth of a standard deviation. A group's normal is not corrected, so needs more.
LEAST_EFFICIENCY, LEAST_GROUP_EFFICIENCY = 0.2, 0.8
# Weights that leave less of the normal's variance than this, in some direction, have missed a part.
NARROWEST_CORRECTION = 0.6
# The log says little of what keeps this share of its prior's variance, and lies within so many
# standard deviations of that prior's median.
UNTOLD_VARIANCE, UNMOVED_POSITION = 0.5, 1.0
# Parameters are tied if knowing the others would divide the variance of each by this.
TIED_INFLATION = 100
# Groups plainly differ if their policies lie this share of the action's standard deviation apart.
GROUP_DIFFERENCE = 0.05

# Models

# Parameters that fit a log equally well matter if their policies lie this share of the actions'
# standard deviation apart.
UNTOLD_POLICY = 0.05
# No real noise has quite the shape that a model gives it. A departure counts from this share of the
# variance of the ranks' moments, which is about where it begins to move an interval's coverage.
MATERIAL_SHAPE = 0.02

# Graphs

# The chance that any of a true graph's independences is rejected, by Holm's correction.
GRAPH_LEVEL = 0.05
# A column that keeps less than this share of its variance is fixed, but for a log's rounding.
EXACT_RELATION = 1e-6

# Markov chains

# Beyond these R-hat, effective sample size and share of divergences, the draws mislead.
WORST_R_HAT, FEWEST_EFFECTIVE, MOST_DIVERGENT = 1.05, 100, 0.02

# Hidden contexts

# A learner recovers from its wrong guesses if few of them are untried, or tried this seldom.
MOST_UNTRIED, MOST_SELDOM, FEW_TRIES = 0.25, 0.5, 5
# Fewer departures from the expert than this in a whole episode need no recovery.
HARMLESS_DEPARTURES = 0.1
# Good and Turing: contexts never seen are about as common as those seen in only one episode.
MOST_LONE_CONTEXTS = 0.15
# Contexts show only between episodes.
FEWEST_EPISODES = 5
# Some trace of memory or of change is in every real log. It counts from this log Bayes factor,
# and from this many nats a step, or this share of the episodes.
DECISIVE_EVIDENCE, MATERIAL_MEMORY, MATERIAL_SWITCHING = 10.0, 0.02, 0.1

# Warnings

# The last action "nearly predicts" the next from this share; a state column "is" the last action
# from this correlation.
COPYCAT_SHARE, ECHO_CORRELATION = 0.8, 0.999
# Residuals whose past predicts this share of the actions' variance mislead online matching.
LASTING_NOISE_SHARE = 0.02
# Below this belief in the true context at an episode's end, no learner can match the expert.
REVEALED = 0.8

# Replay

# A learned plant takes on dead time or curves only if they leave at most this share of its held-out
# error: small gains are the expert's foresight or the sensor's smoothing, and not the plant's.
RICHER_PLANT = 0.5
# Or this share, for dead time in which earlier actions explain more than the present one does.
LATE_PLANT = 0.9
# A given plant is doubted if it misses this much more of a state's motion than a learned one.
WORSE_PLANT = 0.1
# With less than this share of a state's motion unexplained, the plant is as good as it need be.
ACCURATE_PLANT = 0.005
# A state looks exogenous if the plant misses this share of its motion, and its own past does not.
POOR_PLANT = 0.1
# The log shows what an action does if it moves some state with this t statistic.
SHOWN_EFFECT_T = 4
# An action is a position's target if their distance is below this share of the action's spread.
NEAR_TARGET = 0.5
# The state does not tell what the expert will do if it leaves this share on held-out steps.
UNEXPLAINED_ACTION = 0.5
# A learned plant that misses more than this share of every state's motion is doubted, and no policy
# is tuned in it.
USELESS_PLANT = 0.8
# A policy from which this share of a change in its last action carries over is a copycat.
COPYCAT = 0.5
# Besides being significant, a gain in replay must be this share of the error to count as clear.
CLEAR_GAIN = 0.02
# A state column echoes the last action if that leaves less than this share of its variance.
EXACT_ECHO = 1e-6
