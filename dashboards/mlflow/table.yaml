# A saved view of MLflow's runs page, in the keys that its "Share" button writes.
# tracking/views.py adds the job's runs, metrics and order.
startTime: ALL
lifecycleFilter: Active
runsHiddenMode: SHOW_ALL  # MLflow's default draws the first ten runs alone
# With three metrics, these fit a window of 1,440 px beside the assistant's panel, which opens on a first visit.
columnWidths:
  attributes.`Run Name`: 375
  runDateAndNestInfo: 20  # the date cannot be hidden
columnOrder: [attributes.`Run Name`, runDateAndNestInfo]
