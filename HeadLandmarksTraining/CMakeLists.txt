set(MODULE_NAME HeadLandmarksTraining)

set(MODULE_PYTHON_SCRIPTS
  HeadLandmarksTraining.py
  HeadLandmarksTrainingLib/__init__.py
  HeadLandmarksTrainingLib/data_section.py
  HeadLandmarksTrainingLib/evaluate_section.py
  HeadLandmarksTrainingLib/jobs.py
  HeadLandmarksTrainingLib/panel.py
  HeadLandmarksTrainingLib/plot.py
  HeadLandmarksTrainingLib/scene_data.py
  HeadLandmarksTrainingLib/self_test.py
  HeadLandmarksTrainingLib/train_section.py
  head_landmarks_training/__init__.py
  head_landmarks_training/adapting.py
  head_landmarks_training/atlas_building.py
  head_landmarks_training/augmentation.py
  head_landmarks_training/blending.py
  head_landmarks_training/calibrating.py
  head_landmarks_training/cases.py
  head_landmarks_training/checking.py
  head_landmarks_training/curriculum.py
  head_landmarks_training/cuts.py
  head_landmarks_training/dataset.py
  head_landmarks_training/degrading.py
  head_landmarks_training/drawn_ears.py
  head_landmarks_training/evaluating.py
  head_landmarks_training/evaluation_report.py
  head_landmarks_training/export.py
  head_landmarks_training/fast_lessons.py
  head_landmarks_training/finishing.py
  head_landmarks_training/fitting.py
  head_landmarks_training/forest_growing.py
  head_landmarks_training/handover.py
  head_landmarks_training/label_bias.py
  head_landmarks_training/model_card.py
  head_landmarks_training/naming.py
  head_landmarks_training/optimiser.py
  head_landmarks_training/options.py
  head_landmarks_training/pairing.py
  head_landmarks_training/paper_lessons.py
  head_landmarks_training/pictures.py
  head_landmarks_training/preparing.py
  head_landmarks_training/preview.py
  head_landmarks_training/progress.py
  head_landmarks_training/published.py
  head_landmarks_training/quantising.py
  head_landmarks_training/reading.py
  head_landmarks_training/reslicing.py
  head_landmarks_training/scan_cache.py
  head_landmarks_training/scoring.py
  head_landmarks_training/sweeping.py
  head_landmarks_training/symmetry.py
  head_landmarks_training/training.py
  head_landmarks_training/unclipping.py
  head_landmarks_training/workspace.py
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
