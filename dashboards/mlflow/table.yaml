# A saved view of MLflow's runs page, in the keys that its "Share" button writes.
# tracking/views.py adds the job's runs, metrics and order.
startTime: ALL
lifecycleFilter: Active
runsHiddenMode: SHOW_ALL  # MLflow's default draws the first ten runs alone
columnWidths:
  attributes.`Run Name`: 190
  tags.`track`: 80
  runDateAndNestInfo: 40  # the date cannot be hidden, and MLflow ignores a width below its least
columnOrder: [attributes.`Run Name`, runDateAndNestInfo]
