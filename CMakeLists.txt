cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(HeadLandmarks)

# The Extensions Index reads these lines with regular expressions, so the values must be literals.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerHeadLandmarks")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerHeadLandmarks/main/Resources/Icons/HeadLandmarks.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerHeadLandmarks/main/Resources/Screenshots/panel.png https://raw.githubusercontent.com/OWNER/SlicerHeadLandmarks/main/Resources/Screenshots/training.png")
set(EXTENSION_CONTRIBUTORS "The HeadLandmarks developers")
set(EXTENSION_DESCRIPTION "Finds 22 anatomical landmarks in a head CT. For research, not diagnosis. The code is under Apache-2.0, and the included weights are for non-commercial research only. Canon holds US patents 9,235,781 and 9,390,502 in this area, whose scope has not been assessed.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(HeadLandmarks)
add_subdirectory(HeadLandmarksTraining)

# The modules share this folder. Their RESOURCES lists can't reach up to it.
install(DIRECTORY Resources DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR} COMPONENT RuntimeLibraries
  PATTERN install.py EXCLUDE)
file(COPY Resources DESTINATION ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR} PATTERN install.py EXCLUDE)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
