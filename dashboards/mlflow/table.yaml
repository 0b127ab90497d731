# A saved view of MLflow's runs page, in the keys that its "Share" button writes.
# tracking/views.py adds the job's runs, metrics and order.
startTime: ALL
lifecycleFilter: Active
runsHiddenMode: SHOW_ALL  # MLflow's default draws the first ten runs alone
# With three metrics, these fit a window of 1,440 px beside the assistant's panel, which opens on a first visit.
columnWidths:
  attributes.`Run Name`: 370
  runDateAndNestInfo: 40  # the date cannot be hidden, and MLflow ignores a width below its least
columnOrder: [attributes.`Run Name`, runDateAndNestInfo]
