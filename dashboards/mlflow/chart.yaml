# Added to table.yaml for a sweep over one number. tracking/views.py puts a chart of each headline metric in this section.
isAccordionReordered: true  # or MLflow sorts its own sections above ours
compareRunSections:
  - {uuid: sweep, name: Sweep, display: true, isReordered: true, columns: 1, cardHeight: 400}
