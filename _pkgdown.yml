# docs/ holds the manual's own pages, so the site is built elsewhere.
destination: .build/site

template:
  bootstrap: 5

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

reference:
  - title: Compare conditions in one call
    contents:
      - compare_conditions
      - pseudobulk

  - title: Find the cell types that changed in number
    contents:
      - abundance_effects
      - plot_abundance

  - title: Find the cell types that changed
    desc: Distances between conditions, with patients as the replicates.
    contents:
      - scDist
      - print.scDist
      - DistPlot
      - FDRDistPlot
      - compare_cell_types
      - condition_v_celltype_distance

  - title: Check the samples and the clustering
    contents:
      - check_samples
      - plot_samples
      - plot_sample_map
      - scDist_tree
      - assign_cell_types

  - title: Find the genes behind a distance
    contents:
      - gene_effects
      - gene_set_effects
      - plot_volcano
      - gene_set_distances
      - distGenes
      - featureImportance

  - title: Ask whether a change is specific, replicates and predicts
    contents:
      - shared_effects
      - plot.cellshift_shared
      - combine_cohorts
      - plot.cellshift_cohorts
      - fit_outcome
      - predict.cellshift_outcome
      - plot.cellshift_outcome

  - title: Find changes with no cell types, and plan the next study
    contents:
      - local_effects
      - plot.cellshift_local
      - plan_study
      - plot.cellshift_plan

  - title: Check a result on its own data
    contents:
      - cross_check
      - plot.cellshift_cross_check

  - title: Test a signature in a bulk cohort
    contents:
      - counts_to_tpm
      - score_signature
      - signature_survival

  - title: Prepare raw cytometry
    contents:
      - clean_cells
      - gate_cells
      - align_batches
      - plot.cell_set

  - title: Look at cytometry cells
    contents:
      - plot_histograms
      - subset.cell_set
      - marker_states

  - title: Cluster and name cytometry cells
    contents:
      - downsample_cells
      - cluster_cells
      - plot_clusters
      - cluster_robustness
      - compare_clusters
      - name_clusters

  - title: Label cytometry cells
    contents:
      - fit_classifier
      - predict.cellshift_classifier
      - plot_loss
      - plot_markers

  - title: Score cytometry samples
    desc: How far each is from a healthy reference, and how unlike the others.
    contents:
      - fit_abnormality
      - abnormality_scores
      - individuality
      - score_effects
      - plot_scores
      - plot_similarity
      - cell_abundance
      - check_batches

  - title: Open and prepare data
    contents:
      - read_fcs
      - read_h5ad
      - read_10x
      - as_cell_set
      - cell_data
      - pearson_residuals

  - title: Report and save
    contents:
      - report
      - tidy.scDist
      - cellshift_conditions
      - summary.cellshift_model
      - save_model
      - write_fcs
      - write_h5ad
      - as_single_cell_experiment

  - title: Simulate a cohort
    contents:
      - simData
      - simulate_cytometry
