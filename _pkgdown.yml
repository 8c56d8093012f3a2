# docs/ holds the manual's own pages, so the site is built elsewhere. tools/site.R adds them to it.
destination: .build/site

template:
  bootstrap: 5

navbar:
  structure:
    left: [intro, reference, articles, manual, news]
  components:
    manual:
      text: Manual
      href: docs/index.html

articles:
  - title: Guides
    navbar: ~
    contents:
      - cellshift
      - designs
      - genes
      - cytometry
      - large-data
      - migrating

# The first title lists the same functions as ?cellshift.
reference:
  - title: A study, step by step
    contents: [cellshift-package]
  - subtitle: 1. Open the data
    desc: Seurat and SingleCellExperiment objects need no opening.
    contents: [read_h5ad, read_10x, read_fcs]
  - subtitle: 2. Prepare cytometry
    contents: [clean_cells, align_batches, gate_cells, cluster_cells, name_clusters, fit_classifier]
  - subtitle: 3. Compare conditions
    desc: The first function runs the next five.
    contents:
      - compare_conditions
      - check_samples
      - abundance_effects
      - scDist
      - gene_effects
      - gene_set_effects
      - local_effects
  - subtitle: 4. Score samples
    contents: [fit_abnormality, abnormality_scores, individuality, score_effects]
  - subtitle: 5. Question the findings
    contents: [cross_check, shared_effects, combine_cohorts, fit_outcome]
  - subtitle: 6. Publish, and plan the next study
    contents: [plot_volcano, tidy.scDist, report, write_tables, plan_study, cellshift_manual]

  - title: More
  - subtitle: Data in and out
    contents:
      - as_cell_set
      - cell_data
      - subset.cell_set
      - pseudobulk
      - pearson_residuals
      - write_fcs
      - write_h5ad
      - as_single_cell_experiment
  - subtitle: Cytometry
    contents:
      - downsample_cells
      - cluster_robustness
      - compare_clusters
      - marker_states
      - cell_abundance
      - check_batches
      - starts_with("predict.")
      - summary.cellshift_model
      - save_model
      - simulate_cytometry
  - subtitle: Distances and signatures
    contents:
      - compare_cell_types
      - gene_set_distances
      - assign_cell_types
      - counts_to_tpm
      - score_signature
      - signature_survival
  - subtitle: Summaries and plots
    contents:
      - summary.cellshift_comparison
      - matches("^plot[._]")
  - subtitle: Errors
    contents: [cellshift_conditions]

  - title: Names from scDist
    desc: These keep the names that they have in the scDist package, so that its scripts run.
    contents:
      - print.scDist
      - DistPlot
      - FDRDistPlot
      - distGenes
      - featureImportance
      - condition_v_celltype_distance
      - scDist_tree
      - simData
